<!-- Force and torque sensors feel the pull of a spatial tendon. -->
<mujoco>
  <worldbody>
    <site name="hook" pos="0.3 0 0.5"/>
    <body>
      <joint axis="0 1 0" damping="0.5"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
      <site name="root"/>
      <site name="tip" pos="0.3 0 0"/>
    </body>
  </worldbody>
  <tendon>
    <spatial stiffness="50" springlength="0.4">
      <site site="hook"/>
      <site site="tip"/>
    </spatial>
  </tendon>
  <sensor>
    <force site="root"/>
    <torque site="root"/>
  </sensor>
</mujoco>
