<!-- A long convex mesh bar, dropped 3 cm onto two that it crosses, lands on them. -->
<mujoco>
  <custom>
    <numeric name="steps" data="300"/>
    <numeric name="tolerance" data="0.003"/>
  </custom>
  <asset>
    <mesh name="bar" vertex="-1 -0.01 -0.01  -1 -0.01 0.01  -1 0.01 -0.01  -1 0.01 0.01  1 -0.01 -0.01  1 -0.01 0.01  1 0.01 -0.01  1 0.01 0.01"/>
  </asset>
  <worldbody>
    <geom type="mesh" mesh="bar" pos="0 -0.8 0"/>
    <geom type="mesh" mesh="bar" pos="0 0.8 0"/>
    <body pos="0 0.03 0.05" euler="0 0 60">
      <freejoint/>
      <geom type="mesh" mesh="bar"/>
    </body>
  </worldbody>
</mujoco>
