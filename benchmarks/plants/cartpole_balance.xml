<mujoco model="cartpole_balance">
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="cart">
      <joint name="cart" type="slide" axis="1 0 0" range="-0.45 0.45" damping="1.5"/>
      <geom type="box" size="0.06 0.04 0.025" mass="0.8"/>
      <body name="pole">
        <joint name="pole" axis="0 1 0" damping="0.0005"/>
        <geom type="capsule" fromto="0 0 0 0 0 0.6" size="0.005" mass="0.15"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="force" joint="cart" ctrlrange="-12 12"/>
  </actuator>
</mujoco>
