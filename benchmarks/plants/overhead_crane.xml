<mujoco model="overhead_crane">
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body name="trolley" pos="0 0 7">
      <joint name="trolley" type="slide" axis="1 0 0" range="-6 6" armature="150" damping="400"/>
      <geom type="box" size="0.6 0.5 0.25" mass="600"/>
      <body name="load">
        <joint name="sway" axis="0 1 0" damping="150"/>
        <geom type="capsule" fromto="0 0 0 0 0 -4.7" size="0.01" mass="12"/>
        <geom type="box" pos="0 0 -5" size="0.5 0.4 0.3" mass="2000"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="force" joint="trolley" ctrlrange="-2500 2500"/>
  </actuator>
</mujoco>
