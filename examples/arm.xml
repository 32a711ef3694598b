<mujoco model="arm">
  <option timestep="0.005" integrator="RK4"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <!-- The armature is the inertia of a geared motor. At zero the arm is level. -->
    <body name="upper_arm" pos="0 0 0.8">
      <joint name="shoulder" axis="0 -1 0" damping="0.2" armature="0.03"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.015" mass="0.5"/>
      <body name="forearm" pos="0.3 0 0">
        <joint name="elbow" axis="0 -1 0" damping="0.1" armature="0.02"/>
        <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.012" mass="0.2"/>
        <geom type="sphere" pos="0.25 0 0" size="0.03" mass="0.2"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="shoulder_torque" joint="shoulder" ctrlrange="-8 8"/>
    <motor name="elbow_torque" joint="elbow" ctrlrange="-3 3"/>
  </actuator>
</mujoco>
