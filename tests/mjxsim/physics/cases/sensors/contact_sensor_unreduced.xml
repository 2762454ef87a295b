<!-- A contact sensor with reduce="none" reports the first contact, not the first slot. -->
<mujoco>
  <worldbody>
    <geom type="plane" size="1 1 0.1"/>
    <body pos="0.5 0 2">
      <freejoint/>
      <geom size="0.05"/>
    </body>
    <body pos="0 0 0.05">
      <freejoint/>
      <geom name="ball" size="0.05"/>
    </body>
  </worldbody>
  <sensor>
    <contact geom1="ball" data="found force" reduce="none"/>
  </sensor>
</mujoco>
