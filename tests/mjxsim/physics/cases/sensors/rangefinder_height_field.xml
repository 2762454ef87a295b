<!-- A rangefinder's ray stops at a height field. -->
<mujoco>
  <custom>
    <numeric name="steps" data="1"/>
  </custom>
  <asset>
    <material name="floor"/>
    <hfield name="hill" nrow="3" ncol="3" size="1 1 0.4 0.1" elevation="0 0 0  0 1 0  0 0 0"/>
  </asset>
  <worldbody>
    <geom type="plane" size="2 2 0.1" material="floor"/>
    <geom type="hfield" hfield="hill" pos="0.1 0.05 0.1"/>
    <body pos="0 0 1">
      <joint type="slide"/>
      <geom size="0.02" contype="0" conaffinity="0"/>
      <site name="eye" zaxis="0 0 -1"/>
    </body>
  </worldbody>
  <sensor>
    <rangefinder site="eye"/>
  </sensor>
</mujoco>
