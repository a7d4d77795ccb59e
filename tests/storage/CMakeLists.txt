lapse_test(storage_test
  SOURCES expiry_test.cc model_test.cc store_test.cc
  LIBRARIES lapse_store_fixtures)
