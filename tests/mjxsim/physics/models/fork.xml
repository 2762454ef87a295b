<!-- The site actuator sends this to MJX's own stages. Its forces reach their limits, and its tendon spans branches. -->
<mujoco>
  <option integrator="implicitfast" timestep="0.005"/>
  <default><geom size="0.05" pos="0.1 0 0" contype="0"/><joint axis="0 1 0"/></default>
  <worldbody>
    <body>
      <joint name="root" actuatorfrcrange="-1 1"/><geom/>
      <body pos="0.2 0 0"><joint name="a"/><geom/><site name="tip" pos="0.1 0 0"/></body>
      <body pos="0 0 0.2"><joint name="b"/><geom/></body>
    </body>
  </worldbody>
  <tendon><fixed name="t" damping="0.1"><joint joint="a" coef="1"/><joint joint="b" coef="1"/></fixed></tendon>
  <actuator>
    <position joint="a" kp="2" kv="0.3" forcerange="-1 1"/><position joint="root" kp="2" kv="0.3"/>
    <position tendon="t" kv="0.1"/><motor site="tip"/>
  </actuator>
  <sensor><accelerometer site="tip"/></sensor>
</mujoco>
