<!-- A ball put down on a cylinder's flat top rests where it was put. -->
<mujoco>
  <custom>
    <numeric name="steps" data="500"/>
  </custom>
  <worldbody>
    <geom type="cylinder" size="0.5 0.02"/>
    <body pos="0.2 0.1 0.05">
      <freejoint/>
      <geom size="0.03"/>
    </body>
  </worldbody>
</mujoco>
