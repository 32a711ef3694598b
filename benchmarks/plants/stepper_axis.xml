<mujoco model="stepper_axis">
  <worldbody>
    <body name="carriage">
      <joint name="carriage" type="slide" axis="1 0 0" range="-0.15 0.15" damping="1"/>
      <geom type="box" size="0.03 0.02 0.02" mass="0.35"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="acceleration" joint="carriage" ctrlrange="-30 30"/>
  </actuator>
</mujoco>
