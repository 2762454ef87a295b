<mujoco model="room">
  <statistic extent="2"/>

  <worldbody>
    <light type="directional" pos="0 0 3" dir="0.2 0.3 -1"/>
    <site name="room" group="5"/>
  </worldbody>

  <custom>
    <text name="room:splat" data="room.spz"/>
  </custom>
</mujoco>
