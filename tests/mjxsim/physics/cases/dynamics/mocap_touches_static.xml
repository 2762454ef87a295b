<!-- A mocap body that overlaps a static geom gets no contact force. -->
<mujoco>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body mocap="true" pos="0 0 0.04">
      <geom size="0.05"/>
      <site name="skin" size="0.06"/>
    </body>
    <body pos="0.5 0 0.05">
      <freejoint/>
      <geom size="0.05"/>
    </body>
  </worldbody>
  <sensor>
    <touch site="skin"/>
  </sensor>
</mujoco>
