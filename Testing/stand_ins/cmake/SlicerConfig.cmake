# Stands in for a Slicer build tree. Like Slicer's macros, these install the files that are listed and no others.
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR qt-scripted-modules)
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR qt-scripted-modules)
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_FILE})
set(Slicer_EXTENSION_GENERATE_CONFIG ${CMAKE_CURRENT_LIST_FILE})
set(Slicer_EXTENSION_CPACK ${CMAKE_CURRENT_LIST_FILE})

function(install_listed destination)
  foreach(file IN LISTS ARGN)
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION ${destination}/${folder})
  endforeach()
endfunction()

function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(GIVEN "NO_INSTALL_SUBDIR" "TARGET_NAME;DESTINATION_DIR;INSTALL_DIR" "SCRIPTS;RESOURCES" ${ARGN})
  install_listed(${GIVEN_INSTALL_DIR} ${GIVEN_SCRIPTS} ${GIVEN_RESOURCES})
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(GIVEN "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  install_listed(${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR} ${GIVEN_SCRIPTS} ${GIVEN_RESOURCES})
endfunction()
