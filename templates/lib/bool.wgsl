// Booleans. They order false before true; a sum is "or" and a product "and", as in NumPy.

fn zero_bool() -> bool { return false; }

fn one_bool() -> bool { return true; }

fn lowest_bool() -> bool { return false; }

fn highest_bool() -> bool { return true; }

fn where_bool(a: bool, b: bool, condition: bool) -> bool { return select(b, a, condition); }

fn not_bool(x: bool) -> bool { return !x; }

fn and_bool(a: bool, b: bool) -> bool { return a & b; }

fn or_bool(a: bool, b: bool) -> bool { return a | b; }

fn xor_bool(a: bool, b: bool) -> bool { return a != b; }

fn min_bool(a: bool, b: bool) -> bool { return a & b; }

fn max_bool(a: bool, b: bool) -> bool { return a | b; }

fn add_bool(a: bool, b: bool) -> bool { return a | b; }

fn mul_bool(a: bool, b: bool) -> bool { return a & b; }

fn equal_bool(a: bool, b: bool) -> bool { return a == b; }

fn less_bool(a: bool, b: bool) -> bool { return !a & b; }

fn less_equal_bool(a: bool, b: bool) -> bool { return !a | b; }

fn greater_bool(a: bool, b: bool) -> bool { return a & !b; }

fn greater_equal_bool(a: bool, b: bool) -> bool { return a | !b; }
