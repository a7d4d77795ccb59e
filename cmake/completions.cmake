# Runs while installing, so that `ninja lapsed lapse` is all the build that an install needs.

# Installs under `data_dir` the scripts that the program `lapse` prints for each shell.
function(lapse_install_completions lapse data_dir)
  set(bash bash-completion/completions/lapse)
  set(fish fish/vendor_completions.d/lapse.fish)
  set(zsh zsh/site-functions/_lapse)
  if(CMAKE_INSTALL_PREFIX STREQUAL "/usr" AND EXISTS /etc/debian_version)
    # Debian's zsh has site-functions only under /usr/local.
    set(zsh zsh/vendor-completions/_lapse)
  endif()

  cmake_path(ABSOLUTE_PATH data_dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
  foreach(shell IN ITEMS bash fish zsh)
    execute_process(COMMAND "${lapse}" completion ${shell}
      OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
    set(path "${data_dir}/${${shell}}")
    message(STATUS "Installing: $ENV{DESTDIR}${path}")
    file(WRITE "$ENV{DESTDIR}${path}" "${script}")
    file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
  endforeach()
  set(CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_MANIFEST_FILES}" PARENT_SCOPE)
endfunction()
