<!-- One of everything that runs on MJX's own stages. -->
<mujoco>
  <option timestep="0.002"/>
  <default><geom size="0.04" contype="0" conaffinity="0"/><joint damping="0.05"/></default>
  <worldbody>
    <geom type="plane" size="3 3 0.1" conaffinity="1" friction="0.2" solref="0.01 1"/>
    <site name="anchor" pos="-0.2 0 1.05"/>
    <geom name="knuckle" type="cylinder" size="0.06 0.05" pos="0 0 1" zaxis="0 1 0"/>
    <site name="above" pos="0 0 1.2"/>
    <body pos="0 0 1">
      <joint name="shoulder" axis="0 1 0" stiffness="5"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
      <site name="middle" pos="0.15 0 0.03"/>
      <geom name="bulge" pos="0.3 0 0" size="0.05"/>
      <site name="over" pos="0.3 0 0.1"/>
      <body pos="0.3 0 0">
        <joint name="wrist" type="ball" stiffness="2"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02"/>
        <site name="tip" pos="0.2 0 0.02"/>
      </body>
    </body>
    <body pos="0 1 1">
      <joint name="drum" axis="0 1 0"/>
      <geom name="drum" type="cylinder" size="0.05 0.05" zaxis="0 1 0"/>
      <site name="tied" pos="0 0 0.05"/>
    </body>
    <site name="fairlead" pos="0.3 1 1.2"/>
    <body pos="0.5 1 0.8">
      <joint type="slide"/>
      <geom/>
      <site name="load"/>
    </body>
    <body pos="1 0 0.04"><freejoint/><geom contype="1" friction="0.9" solref="0.04 0.8"/></body>
  </worldbody>
  <tendon>
    <spatial name="flexor" stiffness="10" damping="0.2" range="0 1.2" actuatorfrcrange="-3 3">
      <site site="anchor"/><geom geom="knuckle" sidesite="above"/><site site="middle"/>
      <pulley divisor="2"/>
      <site site="middle"/><geom geom="bulge" sidesite="over"/><site site="tip"/>
    </spatial>
    <spatial name="winch" stiffness="100" springlength="0 1.2" tensionref="first">
      <site site="tied"/><geom geom="drum" turns="2"/><site site="fairlead" capstan="0.3"/><site site="load"/>
    </spatial>
  </tendon>
  <actuator>
    <muscle tendon="flexor" force="20" lengthrange="0.45 0.65"/>
    <motor joint="wrist" gear="0.1 0.2 0"/>
    <motor site="tip" gear="0 0 1 0.1 0 0"/>
    <motor joint="drum" gear="0.1"/>
  </actuator>
  <sensor><tendonpos tendon="flexor"/><tendonvel tendon="winch"/><accelerometer site="tip"/></sensor>
</mujoco>
