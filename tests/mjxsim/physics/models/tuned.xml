<!-- What zoo.xml leaves at its default: each constraint has its own softness, and every type of sensor is read. -->
<mujoco>
  <option timestep="0.003" gravity="0.5 -0.3 -7" magnetic="0.2 -0.4 0.1"/>
  <default><geom size="0.04" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom name="table" type="box" size="0.5 0.5 0.05" pos="0 0 -0.05" conaffinity="1"/>
    <geom name="post" type="cylinder" size="0.3 0.1" pos="1.2 0 0.4"/>
    <geom name="rail" type="capsule" size="0.05 0.3" pos="0 1 0" zaxis="1 0 0"/>
    <geom name="stop" size="0.05" pos="0.07 1 0.14"/>
    <camera name="watching" pos="1 0 3" resolution="64 48"/>
    <body name="upper" pos="1 0 1">
      <joint name="shoulder" axis="0 1 0" range="-4 4" solreflimit="0.03 0.8" solimplimit="0.7 0.9 0.01"
             frictionloss="0.2" solreffriction="0.04 1" solimpfriction="0.6 0.8 0.01" damping="0.1"/>
      <geom type="capsule" fromto="0 0 0 0.2 0 0" contype="2" conaffinity="2"/>
      <site name="root"/>
      <body name="lower" pos="0.2 0 0">
        <joint name="elbow" axis="0 0.6 0.8" stiffness="1" damping="0.05"/>
        <geom pos="0.03 0 0.06" contype="2" conaffinity="2"/>
        <body name="hand" pos="0.1 0 0">
          <joint name="wrist" type="ball" damping="0.01"/>
          <geom pos="-0.03 0 0.04" contype="2" conaffinity="2"/>
          <site name="imu" pos="0.02 0 0.01" euler="0 30 0"/>
        </body>
        <site name="eye" pos="0 0 -0.1" zaxis="0.1 0 -1"/>
      </body>
    </body>
    <body name="brick" pos="0 0 0.03">
      <freejoint/>
      <geom name="brick" type="box" size="0.08 0.07 0.03" contype="1"/>
      <site name="skin" type="box" size="0.1 0.1 0.05"/>
    </body>
    <body name="bead" pos="0 1 0.095">
      <joint type="slide" axis="1 0 0" stiffness="50"/>
      <joint type="slide" axis="0 0 1"/>
      <geom name="bead"/>
    </body>
  </worldbody>
  <contact>
    <pair geom1="rail" geom2="bead" condim="4" margin="0.01" solref="0.03 1.2" solimp="0.7 0.9 0.005"/>
    <pair geom1="stop" geom2="bead"/>
    <exclude body1="upper" body2="hand"/>
  </contact>
  <tendon>
    <fixed name="belt" range="-0.05 0.05" margin="0.02" solreflimit="0.05 1" solimplimit="0.5 0.9 0.02"
           frictionloss="0.05" solreffriction="0.03 1" solimpfriction="0.7 0.9 0.01">
      <joint joint="shoulder" coef="1"/><joint joint="elbow" coef="0.5"/>
    </fixed>
  </tendon>
  <equality><joint joint1="elbow" joint2="shoulder" solref="0.5 1"/></equality>
  <actuator>
    <general name="drive" jointinparent="elbow" gear="0.5" ctrlrange="-0.3 0.3"/>
    <motor tendon="belt"/>
  </actuator>
  <sensor>
    <jointpos joint="shoulder" cutoff="0.02"/><jointvel joint="elbow"/><jointactuatorfrc joint="elbow"/>
    <ballquat joint="wrist"/><ballangvel joint="wrist"/>
    <tendonpos tendon="belt"/><tendonvel tendon="belt"/><tendonactuatorfrc tendon="belt"/>
    <actuatorpos actuator="drive"/><actuatorvel actuator="drive"/><actuatorfrc actuator="drive"/>
    <framepos objtype="site" objname="imu" reftype="body" refname="brick"/>
    <framequat objtype="xbody" objname="hand" reftype="geom" refname="brick"/>
    <framexaxis objtype="geom" objname="brick"/><frameyaxis objtype="body" objname="hand"/>
    <framezaxis objtype="camera" objname="watching" reftype="site" refname="imu"/>
    <framelinvel objtype="site" objname="imu" reftype="xbody" refname="upper"/>
    <frameangvel objtype="site" objname="imu" reftype="body" refname="brick"/>
    <framelinacc objtype="site" objname="imu"/><frameangacc objtype="body" objname="hand"/>
    <subtreecom body="upper"/><subtreelinvel body="lower"/><subtreeangmom body="upper"/>
    <accelerometer site="imu"/><velocimeter site="imu"/><gyro site="imu"/><magnetometer site="imu"/><clock/>
    <force site="root"/><torque site="root"/><touch site="skin"/><rangefinder site="eye"/>
    <contact geom1="brick" data="found dist" reduce="mindist"/>
    <camprojection site="imu" camera="watching"/>
  </sensor>
</mujoco>
