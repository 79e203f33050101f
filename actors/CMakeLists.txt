stagewise_part(stagewise_actors threads request protocol admission runtime wire net cluster worker
  USES cereal::cereal CAF::core CAF::io CAF::openssl OpenSSL::SSL PkgConfig::xxhash TBB::tbb Threads::Threads)
target_compile_definitions(stagewise_actors PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
