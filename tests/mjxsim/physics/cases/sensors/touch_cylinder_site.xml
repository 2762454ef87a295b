<!-- A touch sensor on a cylinder site. -->
<mujoco>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body pos="0 0 0.05">
      <freejoint/>
      <geom size="0.05"/>
      <site name="sole" type="cylinder" size="0.03 0.01" pos="0 0 -0.05"/>
    </body>
  </worldbody>
  <sensor>
    <touch site="sole"/>
  </sensor>
</mujoco>
