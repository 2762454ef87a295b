<!-- A tactile sensor feels a ball that presses on it. -->
<mujoco>
  <custom>
    <numeric name="steps" data="1"/>
  </custom>
  <asset>
    <mesh name="taxels" builtin="sphere" params="0" scale="0.05 0.05 0.05"/>
  </asset>
  <worldbody>
    <geom size="0.2" pos="0 0 -0.2"/>
    <body pos="0 0 0.03">
      <joint type="slide"/>
      <geom name="tip" size="0.05"/>
    </body>
  </worldbody>
  <sensor>
    <tactile geom="tip" mesh="taxels"/>
  </sensor>
</mujoco>
