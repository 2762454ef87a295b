<!-- A capsule rests at its margin above a box. -->
<mujoco>
  <custom>
    <numeric name="steps" data="200"/>
  </custom>
  <worldbody>
    <geom type="box" size="0.5 0.5 0.1"/>
    <body pos="0 0 0.17">
      <freejoint/>
      <geom type="capsule" size="0.05 0.1" zaxis="1 0 0" margin="0.02"/>
    </body>
  </worldbody>
</mujoco>
