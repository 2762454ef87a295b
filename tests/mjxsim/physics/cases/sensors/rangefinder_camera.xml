<!-- A rangefinder on a camera casts one ray for each pixel. -->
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
      <site/>
      <camera name="depth" resolution="2 2"/>
    </body>
  </worldbody>
  <sensor>
    <rangefinder camera="depth"/>
  </sensor>
</mujoco>
