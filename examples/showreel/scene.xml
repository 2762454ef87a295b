<mujoco model="showreel">
  <include file="robot.xml"/>
  <option iterations="8" ls_iterations="8"/>
  <statistic extent="2" center="0 0.4 0.2"/>

  <visual>
    <headlight ambient="0.38 0.37 0.36" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
  </visual>

  <worldbody>
    <light type="directional" pos="0 0 2" dir="0.5 -0.3 -0.85" diffuse="0.5 0.48 0.44"/>
    <camera name="front" pos="0.42 0.95 0.3" xyaxes="-0.6 0.8 0 -0.11 -0.08 0.99" fovy="42"/>
    <geom name="table" type="plane" size="0.45 0.6 0.01" pos="0 0.35 0" group="3"/>
    <site name="room" pos="0 0 -0.75" quat="1 0 0 1" group="5"/>
    <site name="plant" pos="-0.37 0.68 0.172" quat="1 -1 0 0" group="5"/>
    <site name="playbot" pos="-0.13 0.5 0" quat="1 -1 -1 1" group="5"/>
  </worldbody>

  <custom>
    <text name="room:splat" data="room.ply"/>
    <text name="plant:splat" data="plant.ply"/>
    <numeric name="plant:splat_scale" data="0.35"/>
    <text name="playbot:splat" data="playbot.ply"/>
    <numeric name="playbot:splat_scale" data="0.1"/>
  </custom>
</mujoco>
