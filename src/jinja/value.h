#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bitlens::jinja {

class Object;
class Value;
struct Arguments;

using Values = std::vector<Value>;
/// A dict's keys and values, in order of insertion.
using Entries = std::vector<std::pair<Value, Value>>;

/// An immutable Python value. Copies share their content.
class Value {
 public:
  enum class Kind {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    view,       ///< What range() and a dict's keys(), values() and items() return.
    generator,  ///< What `map` and `select` return: always true, without length, read once.
    dict,
    object,
  };

  /// None.
  Value();
  Value(bool value);
  Value(int value);
  Value(int64_t value);
  Value(double value);
  Value(std::string text);
  Value(std::string_view text);
  Value(const char* text);
  explicit Value(Values items, Kind kind = Kind::list);
  /// A dict. The keys must be distinct, as `set_entry` keeps them.
  explicit Value(Entries entries);
  /// Gives `object` to the current sandbox.
  explicit Value(std::unique_ptr<Object> object);

  // Out of line, because inlining them at every use doubles the time to compile the interpreter.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  /// A missing value. It is false and empty; any other use is an error that gives `reason`.
  static Value undefined(std::string reason);
  /// A string marked `safe`. Adding a plain string to it escapes that string's HTML.
  static Value markup(std::string text);

  Kind kind() const { return kind_; }
  bool is_undefined() const { return kind_ == Kind::undefined; }
  bool is_none() const { return kind_ == Kind::none; }
  bool is_string() const { return kind_ == Kind::string; }
  bool is_markup() const { return is_markup_; }
  bool is_dict() const { return kind_ == Kind::dict; }
  bool is_object() const { return kind_ == Kind::object; }
  /// As in Python, a boolean is also an integer.
  bool is_integer() const { return kind_ == Kind::integer || kind_ == Kind::boolean; }
  bool is_number() const { return is_integer() || kind_ == Kind::real; }
  bool is_list_or_tuple() const { return kind_ == Kind::list || kind_ == Kind::tuple; }
  /// Whether `items` may be called.
  bool has_items() const;

  /// These throw, naming the type expected and the type found, if the value is of another.
  int64_t integer() const;
  double real() const;
  const std::string& string() const;
  const Values& items() const;
  const Entries& entries() const;
  Object& object() const;

  std::string_view type_name() const;
  bool truthy() const;
  int64_t length() const;
  /// Whether both are the very same value, as Python's `is` says.
  bool same_as(const Value& other) const;
  /// Throws the reason if the value is undefined.
  void require_defined() const;
  /// What a loop visits, up to `limit` elements. This uses up that much of a generator.
  Values iterate(size_t limit = SIZE_MAX) const;

 private:
  struct Container;
  const Container& container() const;
  void hold(Container content);
  [[noreturn]] void fail_expected(std::string_view expected) const;

  Kind kind_ = Kind::none;
  bool is_markup_ = false;
  union Scalar {
    int64_t integer;
    double real;
    Object* object;
  } scalar_{};
  std::shared_ptr<const void> content_;  // A std::string or a Container.
};

/// A value with behaviour: a function, a macro, a namespace or `loop`.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual bool is_callable() const { return false; }
  /// By default, undefined.
  virtual Value attribute(const std::string& name);
  /// Throws unless it is overridden.
  virtual void set_attribute(const std::string& name, const Value& value);
  /// Throws unless it is overridden.
  virtual Value call(const Arguments& arguments);
};

/// Python's `==`.
bool equal(const Value& left, const Value& right);

/// The value under `key`, or null.
const Value* find_entry(const Entries& entries, const Value& key);

/// Replaces the value under `key`, or adds it at the end.
void set_entry(Entries& entries, const Value& key, const Value& value);

/// A dict's entries as (key, value) tuples.
Values entry_tuples(const Entries& entries);

}  // namespace bitlens::jinja
