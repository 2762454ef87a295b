<!-- A small model with a contact and an actuator, for the options that are slow to compile. -->
<mujoco>
  <worldbody>
    <geom type="plane" size="3 3 0.1" friction="0.2"/>
    <body pos="0 0 0.04">
      <joint name="along" type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <geom size="0.04" friction="0.9"/>
    </body>
  </worldbody>
  <actuator><motor joint="along"/></actuator>
</mujoco>
