<mujoco model="screw_axis">
  <worldbody>
    <body name="table">
      <!-- The armature is 3e-5 kg m^2 of rotor and screw, reflected through the 5 mm lead. -->
      <joint name="table" type="slide" axis="1 0 0" range="-0.2 0.2" armature="47" damping="200"/>
      <geom type="box" size="0.2 0.07 0.02" mass="12"/>
    </body>
  </worldbody>
  <actuator>
    <!-- 0.1 N m/A gives 125 N/A at the table. -->
    <motor name="current" joint="table" gear="125" ctrlrange="-4 4"/>
  </actuator>
</mujoco>
