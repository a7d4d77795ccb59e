lapse_test(storage_test
  SOURCES brief_mutex_test.cc collection_test.cc expiry_test.cc model_test.cc
          ordered_table_test.cc sharing_test.cc store_test.cc
  LIBRARIES lapse_store_fixtures)
