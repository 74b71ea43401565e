file(GLOB resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS Resources/Icons/*.png Resources/UI/*.ui)
file(GLOB library RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ToothInpaintingLib/*.py)
slicerMacroBuildScriptedModule(
  NAME ToothInpainting
  SCRIPTS ToothInpainting.py ${library}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ToothInpainting.py)
endif()
