<mujoco model="satellite_axis">
  <option gravity="0 0 0"/>
  <worldbody>
    <body name="bus">
      <joint name="yaw" axis="0 0 1"/>
      <geom type="box" size="0.17 0.113 0.05" mass="10"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="torque" joint="yaw" ctrlrange="-0.004 0.004"/>
  </actuator>
</mujoco>
