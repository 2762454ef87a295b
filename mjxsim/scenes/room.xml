<mujoco model="room">
  <!-- The room of `tabletop` with no robot in it. Its colliders are the surfaces that room.py covers with splats. -->
  <compiler angle="radian"/>
  <option timestep="0.002" iterations="8" ls_iterations="8" integrator="implicitfast"/>
  <statistic extent="2" center="0.6 -0.2 0.9"/>

  <visual>
    <headlight ambient="0.38 0.37 0.36" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <map znear="0.005"/>
  </visual>

  <default>
    <default class="room">
      <geom type="box" group="3"/>
    </default>
  </default>

  <worldbody>
    <site name="room" group="5"/>
    <light type="directional" pos="-0.3 1.2 2.6" dir="0.3 -0.5 -0.85" diffuse="0.5 0.48 0.44"/>
    <camera name="front" pos="2.15 -1.55 2.1" xyaxes="0.6 0.8 0 -0.56 0.42 0.71" fovy="75"/>

    <geom name="floor" class="room" type="plane" pos="0.6 -0.2 0" size="1.7 1.5 0.1"/>
    <geom name="ceiling" class="room" pos="0.6 -0.2 2.55" size="1.7 1.5 0.05"/>
    <geom name="west_wall" class="room" pos="-1.15 -0.2 1.25" size="0.05 1.5 1.25"/>
    <geom name="east_wall" class="room" pos="2.35 -0.2 1.25" size="0.05 1.5 1.25"/>
    <geom name="south_wall" class="room" pos="0.6 -1.75 1.25" size="1.7 0.05 1.25"/>
    <geom name="north_wall" class="room" pos="0.6 1.35 1.25" size="1.7 0.05 1.25"/>
    <geom name="cabinet" class="room" pos="-0.905 0.15 0.4" size="0.185 0.7 0.4"/>
    <geom name="low_shelf" class="room" pos="-0.985 0.05 1.1375" size="0.105 0.5 0.0125"/>
    <geom name="high_shelf" class="room" pos="-0.985 0.05 1.4875" size="0.105 0.5 0.0125"/>
    <geom name="table" class="room" pos="0.35 0 0.7325" size="0.6 0.45 0.0175"/>
    <geom name="leg_1" class="room" pos="-0.17 -0.37 0.3575" size="0.02 0.02 0.3575"/>
    <geom name="leg_2" class="room" pos="-0.17 0.37 0.3575" size="0.02 0.02 0.3575"/>
    <geom name="leg_3" class="room" pos="0.87 -0.37 0.3575" size="0.02 0.02 0.3575"/>
    <geom name="leg_4" class="room" pos="0.87 0.37 0.3575" size="0.02 0.02 0.3575"/>
  </worldbody>
</mujoco>
