file(GLOB resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS Resources/Icons/*.png Resources/UI/*.ui)
file(GLOB library RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ToothArrangementLib/*.py)
slicerMacroBuildScriptedModule(
  NAME ToothArrangement
  SCRIPTS ToothArrangement.py ${library}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ToothArrangement.py)
endif()
