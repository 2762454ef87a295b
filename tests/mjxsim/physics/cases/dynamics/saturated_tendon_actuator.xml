<!-- A servo held at its tendon's force limit is not damped implicitly. -->
<mujoco>
  <option integrator="implicitfast" gravity="0 0 0"/>
  <worldbody>
    <body>
      <joint name="slide" type="slide"/>
      <geom size="0.05" mass="0.1"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="cable" actuatorfrcrange="-1 1">
      <joint joint="slide" coef="1"/>
    </fixed>
  </tendon>
  <actuator>
    <position tendon="cable" kp="1000" kv="50"/>
  </actuator>
  <keyframe>
    <key name="pull" ctrl="1"/>
  </keyframe>
</mujoco>
