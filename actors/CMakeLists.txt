stagewise_part(stagewise_actors . USES CAF::core TBB::tbb Threads::Threads)
