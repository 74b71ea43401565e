cmake_minimum_required(VERSION 3.20.6...3.28 FATAL_ERROR)

project(OrthoTeeth)

# The catalog reads these lines as text, so they can hold no variables. The address is a copy of the one in
# OrthoTeeth.json, and `python3 build_extension.py --address URL` changes both.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerOrthoTeeth")
set(EXTENSION_CONTRIBUTORS "OrthoTeeth contributors")
set(EXTENSION_DESCRIPTION "Segments and numbers teeth in intra-oral scans, panoramics and CBCT labels, proposes orthodontic setups, estimates roots, and compares them with CBCT. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://example.org/SlicerOrthoTeeth/raw/main/Resources/Icons/OrthoTeeth.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerOrthoTeeth/raw/main/Resources/Screenshots/arrangement.png https://example.org/SlicerOrthoTeeth/raw/main/Resources/Screenshots/inpainting.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(ToothArrangement)
add_subdirectory(ToothInpainting)

# The package and its models are installed beside the two modules.
file(GLOB_RECURSE scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS orthoteeth/*.py)
file(GLOB resources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
  LICENSE.txt Resources/Models/*.npz Resources/Models/*.md Resources/Icons/*.png orthoteeth/*.pyi orthoteeth/reporting/*.jinja)
ctkMacroCompilePythonScript(
  TARGET_NAME OrthoTeethPackage
  SCRIPTS "${scripts}"
  RESOURCES "${resources}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
