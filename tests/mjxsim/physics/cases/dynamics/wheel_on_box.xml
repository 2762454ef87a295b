<!-- A cylinder that rolls on a box keeps its speed. -->
<mujoco>
  <custom>
    <numeric name="steps" data="1000"/>
    <numeric name="tolerance" data="0.02"/>
  </custom>
  <worldbody>
    <geom type="box" size="5 1 0.1" pos="0 0 -0.1"/>
    <body pos="0 0 0.1">
      <freejoint/>
      <geom type="cylinder" size="0.1 0.03" zaxis="0 1 0"/>
    </body>
  </worldbody>
  <keyframe>
    <key name="rolling" qvel="0.3 0 0 0 3 0"/>
  </keyframe>
</mujoco>
