#pragma once

#include <utility>

#include "storage/table/object.h"

namespace lapse {

// Keeps an object as it is, so that it can be read without its stripe's lock.
// Make it under that lock, and drop it soon, since writes may be waiting.
class Pin {
 public:
  explicit Pin(Object* object) : object_(ObjectRef::Share(object)) { ++object->pins_; }
  Pin(Pin&&) = default;
  Pin& operator=(Pin&&) = default;
  ~Pin() {
    if (object_) --object_->pins_;
  }

  const Object* get() const { return object_.get(); }

 private:
  ObjectRef object_;
};

}  // namespace lapse
