<!-- condim 1 with elliptic cones, as in Menagerie's Unitree Go2. -->
<mujoco>
  <option cone="elliptic"/>
  <worldbody>
    <geom type="plane" size="1 1 0.1" condim="1"/>
    <body pos="0 0 0.05">
      <freejoint/>
      <geom size="0.05" condim="1"/>
    </body>
  </worldbody>
  <keyframe>
    <key name="sliding" qvel="1 0 0 0 0 0"/>
  </keyframe>
</mujoco>
