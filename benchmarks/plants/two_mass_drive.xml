<mujoco model="two_mass_drive">
  <option timestep="0.001"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="rotor">
      <joint name="motor" axis="1 0 0" damping="0.002"/>
      <geom type="cylinder" fromto="-0.04 0 0 0.04 0 0" size="0.04" mass="2.5"/>
    </body>
    <body name="cylinder" pos="0.5 0 0">
      <joint name="load" axis="1 0 0" damping="0.004"/>
      <geom type="cylinder" fromto="-0.11 0 0 0.11 0 0" size="0.05" mass="4.8"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="shaft" stiffness="15" damping="0.008">
      <joint joint="motor" coef="1"/>
      <joint joint="load" coef="-1"/>
    </fixed>
  </tendon>
  <actuator>
    <motor name="torque" joint="motor" ctrlrange="-3 3"/>
  </actuator>
</mujoco>
