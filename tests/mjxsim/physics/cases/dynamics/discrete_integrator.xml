<!-- A stiff spring swings differently under integrator="discrete" than under implicitfast. -->
<mujoco>
  <custom>
    <numeric name="steps" data="20"/>
  </custom>
  <option integrator="discrete" timestep="0.01"/>
  <worldbody>
    <body>
      <joint axis="0 1 0" stiffness="50" springref="30"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
    </body>
  </worldbody>
</mujoco>
