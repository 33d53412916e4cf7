# Gives the program its version. The commit is looked up at every build, so that it is never stale.
# Included, this file sets that up; run as a script, it writes the header.
if(CMAKE_SCRIPT_MODE_FILE)
  set(commit "$Format:%h$")  # git archive writes the commit here.
  if(commit MATCHES "Format")
    set(commit "unknown")
    if(EXISTS ${SOURCE}/.git)
      execute_process(COMMAND git -c safe.directory=${SOURCE} describe --always --dirty --exclude=*
                      WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE described RESULT_VARIABLE failed
                      OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
      if(NOT failed)
        set(commit ${described})
      endif()
    endif()
  endif()
  file(CONFIGURE OUTPUT ${HEADER} CONTENT
       "#define NVBANDWIDTH_VERSION \"v${VERSION}\"\n#define NVBANDWIDTH_COMMIT \"${commit}\"\n")
  return()
endif()

set(version_header ${PROJECT_BINARY_DIR}/generated/version.h)
add_custom_target(version-header
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION} -DHEADER=${version_header}
          -P ${CMAKE_CURRENT_LIST_FILE}
  BYPRODUCTS ${version_header}
  VERBATIM)
add_dependencies(nvbandwidth version-header)
target_include_directories(nvbandwidth PRIVATE ${PROJECT_BINARY_DIR}/generated)
