<mujoco model="voice_coil">
  <option timestep="0.0001"/>
  <worldbody>
    <body name="lens">
      <joint name="lens" type="slide" axis="1 0 0" range="-0.0025 0.0025" stiffness="800" damping="1.6"/>
      <geom type="cylinder" fromto="-0.005 0 0 0.005 0 0" size="0.012" mass="0.02"/>
    </body>
  </worldbody>
  <actuator>
    <!-- A current amplifier drives the coil at 4 N/A. -->
    <motor name="current" joint="lens" gear="4" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
