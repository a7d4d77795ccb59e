lapse_test(storage_test
  SOURCES collection_test.cc expiry_test.cc model_test.cc store_test.cc
  LIBRARIES lapse_store_fixtures)
