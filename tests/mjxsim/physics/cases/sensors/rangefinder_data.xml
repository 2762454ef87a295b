<!-- A rangefinder fills in all that its data attribute asks for. -->
<mujoco>
  <custom>
    <numeric name="steps" data="1"/>
  </custom>
  <asset>
    <material name="floor"/>
  </asset>
  <worldbody>
    <geom type="plane" size="2 2 0.1" material="floor"/>
    <body pos="0 0 1">
      <joint type="slide"/>
      <geom size="0.02" contype="0" conaffinity="0"/>
      <site name="eye" zaxis="0 0 -1"/>
    </body>
  </worldbody>
  <sensor>
    <rangefinder site="eye" data="dist point normal"/>
  </sensor>
</mujoco>
