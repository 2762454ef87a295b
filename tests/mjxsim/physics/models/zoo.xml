<!-- One of everything that the vectorised stages implement. Each tree stands apart from the others. -->
<mujoco>
  <option timestep="0.002" impratio="3"/>
  <default><geom size="0.04" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="3 3 0.1" conaffinity="3" condim="1" friction="0.4"/>
    <site name="hook" pos="1.3 0 1"/>
    <light pos="0 0 3" dir="0.1 0 -1"/>
    <body name="stand" mocap="true" pos="0 1 1" euler="10 0 20">
      <body name="gimbal" pos="0 0 0.1" gravcomp="0.5">
        <joint name="lift" type="slide" axis="0 0.6 0.8" range="-0.02 0.02" stiffness="20" springref="0.1" damping="1"/>
        <joint name="roll" axis="1 0 0" pos="0 0.02 0" ref="10" frictionloss="0.05" armature="0.01"/>
        <joint name="yaw" axis="0 0 1" pos="0.03 0 0" range="-5 5" margin="0.01" actuatorfrcrange="-0.3 0.3"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0"/>
        <camera name="riding" pos="0 0.1 0.1" euler="20 0 10"/>
        <body name="left" pos="0.2 0.1 0" euler="0 20 0" gravcomp="1">
          <joint name="left" axis="0 1 0" damping="0.02" actuatorgravcomp="true"/>
          <geom type="capsule" fromto="0 0 0 0.1 0 0"/>
          <body name="wrist" pos="0.1 0 0">
            <joint name="wrist" type="ball" pos="0.01 0 0" stiffness="0.5" damping="0.01"/>
            <geom type="ellipsoid" size="0.05 0.03 0.02" pos="0.05 0 0"/>
            <site name="imu" pos="0.02 0 0.01" euler="0 30 0"/>
          </body>
        </body>
        <body name="right" pos="0.2 -0.1 0">
          <joint name="right" axis="0 1 0"/>
          <geom type="cylinder" fromto="0 0 0 0.1 0 0"/>
        </body>
      </body>
    </body>
    <body name="crank" pos="1 0 1">
      <joint name="crank" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0.1 0 0.1"/>
      <body name="rod" pos="0.1 0 0.1">
        <joint name="rod" type="ball" range="0 3" damping="0.01"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 -0.1"/>
        <site name="eye" pos="0.2 0 -0.1"/>
      </body>
    </body>
    <body name="brick" pos="0 0 0.045" euler="10 5 0">
      <freejoint/>
      <geom name="brick" type="box" size="0.05 0.04 0.03" contype="1" condim="4" friction="0.6 0.02" margin="0.002"/>
      <site name="skin" type="box" size="0.06 0.05 0.04"/>
      <camera name="following" mode="trackcom" pos="0 -1 1"/>
    </body>
    <body name="ball" pos="0.5 0 0.04">
      <freejoint/>
      <geom name="ball" contype="1" conaffinity="4" condim="6" priority="1" friction="0.8 0.01 0.005" solref="-4000 -80"/>
    </body>
    <body name="puck" pos="0.575 0 0.04">
      <freejoint/>
      <geom name="puck" contype="6" condim="3" solimp="0.8 0.95 0.01 0.3 3"/>
    </body>
    <body name="top" pos="-1 0 0.2" euler="30 0 0">
      <freejoint/>
      <geom name="top" type="capsule" size="0.03 0.1"/>
      <body pos="0.05 0.02 0"><geom type="box" size="0.02 0.05 0.01"/></body>
    </body>
    <geom name="mat" type="plane" size="0.3 0.3 0.1" pos="-1 0 0.08"/>
  </worldbody>
  <contact><pair geom1="mat" geom2="top" friction="0.5 0.3" solreffriction="0.05 1"/></contact>
  <tendon>
    <fixed name="across" range="-0.1 0.1" damping="0.05" stiffness="0.3" springlength="-0.02 0.02" frictionloss="0.01">
      <joint joint="left" coef="0.5"/><joint joint="right" coef="0.7"/>
    </fixed>
    <fixed name="along" damping="0.1" armature="0.01"><joint joint="roll" coef="1"/><joint joint="left" coef="-0.4"/></fixed>
  </tendon>
  <equality>
    <connect site1="eye" site2="hook"/>
    <tendon tendon1="along" tendon2="across" polycoef="0 0.5 0.3 0 0" solref="0.1 1"/>
    <joint joint1="right" joint2="yaw" polycoef="0 2 1 0.5 0" solref="0.1 0.8"/>
    <joint joint1="crank" active="false"/>
    <connect body1="wrist" body2="right" anchor="0.1 0 0" solref="0.2 1" solimp="0.1 0.5 0.1"/>
    <weld body1="top" body2="rod" anchor="0 0.1 0" torquescale="0.2" solref="0.3 1" solimp="0.1 0.3 0.1"/>
    <weld site1="imu" site2="hook" solref="1 1" solimp="0.01 0.02 0.1"/>
  </equality>
  <actuator>
    <position joint="yaw" kp="2" kv="0.1" ctrlrange="-0.5 0.5"/>
    <position tendon="across" kp="1" kv="0.1" forcerange="-0.4 0.4"/>
    <position tendon="along" kp="1" kv="0.2" timeconst="0.02"/>
    <intvelocity joint="lift" kp="50" actrange="-0.03 0.03"/>
    <general joint="left" gear="0.3" dyntype="filter" dynprm="0.05" gaintype="affine" gainprm="1 0.2 -0.3"/>
    <motor name="spin" joint="crank" gear="0.2"/>
  </actuator>
  <sensor>
    <jointpos joint="yaw"/><gyro site="imu"/><accelerometer site="imu"/><touch site="skin"/>
    <actuatorfrc actuator="spin"/><tendonvel tendon="across"/>
  </sensor>
</mujoco>
