<mujoco model="one_link_arm">
  <worldbody>
    <body name="arm" pos="0 0 0.5">
      <joint name="shoulder" axis="0 1 0" range="-45 135" armature="0.01" damping="0.03"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.012" mass="0.4"/>
      <geom type="sphere" pos="0 0 -0.3" size="0.025" mass="0.3"/>
    </body>
  </worldbody>
  <actuator>
    <motor name="torque" joint="shoulder" ctrlrange="-4 4"/>
  </actuator>
</mujoco>
