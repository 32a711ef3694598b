<mujoco model="flexure_stage">
  <option timestep="0.0002"/>
  <worldbody>
    <body name="stage">
      <joint name="stage" type="slide" axis="1 0 0" range="-0.0015 0.0015" stiffness="3400" damping="1.2"/>
      <geom type="box" size="0.025 0.025 0.01" mass="0.15"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="force" joint="stage" ctrlrange="-8 8"/>
  </actuator>
</mujoco>
