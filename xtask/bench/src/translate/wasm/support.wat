;; The part of a translated module that is always the same.

(import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
(import "wasi_snapshot_preview1" "clock_time_get" (func $clock_time_get (param i32 i64 i32) (result i32)))

(type $bytes (array (mut i8)))
(type $str (struct (field (ref $bytes))))
(type $entry (struct (field $hash i32) (field $string (ref null $str)) (field $next (mut (ref null $entry)))))
(type $buckets (array (mut (ref null $entry))))

;; Bytes 0 to 16 are for talking to the host. Records gather after them, and are written at the end.
(memory (export "memory") 1)
(global $end (mut i32) (i32.const 16))

(func $now (result i64)
  (drop (call $clock_time_get (i32.const 1) (i64.const 0) (i32.const 0)))
  (i64.load (i32.const 0)))

;; Gives the address of room for that many more bytes.
(func $claim (param $count i32) (result i32)
  (global.get $end)
  (global.set $end (i32.add (global.get $end) (local.get $count)))
  (if (i32.ge_u (i32.shr_u (global.get $end) (i32.const 16)) (memory.size))
    (then (drop (memory.grow (i32.const 1))))))

(func $record (param $number i64) (param $tag i32)
  (i32.store8 (call $claim (i32.const 1)) (local.get $tag))
  (i64.store (call $claim (i32.const 8)) (local.get $number)))

(func $record_str (param $string (ref null $str)) (param $tag i32) (local $text (ref $bytes)) (local $at i32)
  (if (ref.is_null (local.get $string))
    (then (call $record (i64.const -1) (local.get $tag)) (return)))
  (local.set $text (struct.get $str 0 (local.get $string)))
  (call $record (i64.extend_i32_u (array.len (local.get $text))) (local.get $tag))
  (loop $more
    (br_if 1 (i32.eq (local.get $at) (array.len (local.get $text))))
    (i32.store8 (call $claim (i32.const 1)) (array.get_u $bytes (local.get $text) (local.get $at)))
    (local.set $at (i32.add (local.get $at) (i32.const 1)))
    (br $more)))

(func $write_records (local $from i32)
  (local.set $from (i32.const 16))
  (loop $more
    (i32.store (i32.const 0) (local.get $from))
    (i32.store (i32.const 4) (i32.sub (global.get $end) (local.get $from)))
    (if (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)) (then (unreachable)))
    (local.set $from (i32.add (local.get $from) (i32.load (i32.const 8))))
    (br_if $more (i32.ne (local.get $from) (global.get $end)))))

;; Unlike i64.div_s, it lets MIN / -1 wrap.
(func $divide (param $a i64) (param $b i64) (result i64)
  (if (result i64) (i64.eq (local.get $b) (i64.const -1))
    (then (i64.sub (i64.const 0) (local.get $a)))
    (else (i64.div_s (local.get $a) (local.get $b)))))

(func $byte (param $string (ref null $str)) (param $index i64) (result i64)
  (i64.extend_i32_u (array.get_u $bytes (struct.get $str 0 (local.get $string)) (i32.wrap_i64 (local.get $index)))))

(func $concat (param $first (ref null $str)) (param $second (ref null $str)) (result (ref null $str))
  (local $head (ref $bytes)) (local $tail (ref $bytes)) (local $joint i32) (local $text (ref $bytes))
  (local.set $joint (array.len (local.tee $head (struct.get $str 0 (local.get $first)))))
  (local.set $tail (struct.get $str 0 (local.get $second)))
  (local.set $text (array.new_default $bytes (i32.add (local.get $joint) (array.len (local.get $tail)))))
  (array.copy $bytes $bytes (local.get $text) (i32.const 0) (local.get $head) (i32.const 0) (local.get $joint))
  (array.copy $bytes $bytes
    (local.get $text) (local.get $joint) (local.get $tail) (i32.const 0) (array.len (local.get $tail)))
  (struct.new $str (local.get $text)))

(func $to_str (param $number i64) (result (ref null $str))
  (local $signs i32) (local $size i64) (local $rest i64) (local $at i32) (local $text (ref $bytes))
  (local.set $at (local.tee $signs (i64.lt_s (local.get $number) (i64.const 0))))
  (local.set $size (select (i64.sub (i64.const 0) (local.get $number)) (local.get $number) (local.get $signs)))
  (local.set $rest (local.get $size))
  (loop $count
    (local.set $at (i32.add (local.get $at) (i32.const 1)))
    (br_if $count (i64.ne (i64.const 0) (local.tee $rest (i64.div_u (local.get $rest) (i64.const 10))))))
  (local.set $text (array.new_default $bytes (local.get $at)))
  (array.set $bytes (local.get $text) (i32.const 0) (i32.const 0x2d))
  (loop $write
    (array.set $bytes (local.get $text) (local.tee $at (i32.sub (local.get $at) (i32.const 1)))
      (i32.or (i32.const 0x30) (i32.wrap_i64 (i64.rem_u (local.get $size) (i64.const 10)))))
    (local.set $size (i64.div_u (local.get $size) (i64.const 10)))
    (br_if $write (i32.ne (local.get $at) (local.get $signs))))
  (struct.new $str (local.get $text)))

(func $str_eq (param $first (ref null $str)) (param $second (ref null $str)) (result i32)
  (local $a (ref $bytes)) (local $b (ref $bytes)) (local $at i32)
  (local.set $a (struct.get $str 0 (local.get $first)))
  (local.set $b (struct.get $str 0 (local.get $second)))
  (block $differ
    (br_if $differ (i32.ne (array.len (local.get $a)) (array.len (local.get $b))))
    (block $same
      (br_if $same (ref.eq (local.get $a) (local.get $b)))
      (loop $more
        (br_if $same (i32.eq (local.get $at) (array.len (local.get $a))))
        (br_if $differ (i32.ne
          (array.get_u $bytes (local.get $a) (local.get $at))
          (array.get_u $bytes (local.get $b) (local.get $at))))
        (local.set $at (i32.add (local.get $at) (i32.const 1)))
        (br $more)))
    (return (i32.const 1)))
  (i32.const 0))

;; Interned strings, chained by hash, with no more entries than buckets. WebAssembly cannot hold them weakly.
(global $table (mut (ref $buckets)) (array.new_default $buckets (i32.const 256)))
(global $entries (mut i32) (i32.const 0))

(func $hash (param $text (ref $bytes)) (result i32) (local $hash i32) (local $at i32)
  (block $done
    (loop $more
      (br_if $done (i32.eq (local.get $at) (array.len (local.get $text))))
      (local.set $hash
        (i32.mul (i32.const 0x9e3779b1) (i32.add (local.get $hash) (array.get_u $bytes (local.get $text) (local.get $at)))))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br $more)))
  (i32.xor (local.get $hash) (i32.shr_u (local.get $hash) (i32.const 15))))

(func $bucket (param $hash i32) (result i32)
  (i32.and (local.get $hash) (i32.sub (array.len (global.get $table)) (i32.const 1))))

(func $link (param $entry (ref null $entry)) (local $bucket i32)
  (local.set $bucket (call $bucket (struct.get $entry $hash (local.get $entry))))
  (struct.set $entry $next (local.get $entry) (array.get $buckets (global.get $table) (local.get $bucket)))
  (array.set $buckets (global.get $table) (local.get $bucket) (local.get $entry)))

(func $double_table (local $old (ref $buckets)) (local $at i32) (local $entry (ref null $entry))
  (local.set $at (array.len (local.tee $old (global.get $table))))
  (global.set $table (array.new_default $buckets (i32.mul (local.get $at) (i32.const 2))))
  (loop $chains
    (local.set $entry (array.get $buckets (local.get $old) (local.tee $at (i32.sub (local.get $at) (i32.const 1)))))
    (block $moved
      (loop $more
        (br_on_null $moved (local.get $entry))
        (local.set $entry (struct.get $entry $next (local.get $entry)))
        (call $link)
        (br $more)))
    (br_if $chains (local.get $at))))

(func $intern (param $string (ref null $str)) (result (ref null $str)) (local $hash i32) (local $entry (ref null $entry))
  (local.set $hash (call $hash (struct.get $str 0 (local.get $string))))
  (local.set $entry (array.get $buckets (global.get $table) (call $bucket (local.get $hash))))
  (block $absent
    (loop $more
      (br_if $absent (ref.is_null (local.get $entry)))
      (if (i32.eq (local.get $hash) (struct.get $entry $hash (local.get $entry)))
        (then
          (if (call $str_eq (local.get $string) (struct.get $entry $string (local.get $entry)))
            (then (return (struct.get $entry $string (local.get $entry)))))))
      (local.set $entry (struct.get $entry $next (local.get $entry)))
      (br $more)))
  (if (i32.eq (global.get $entries) (array.len (global.get $table))) (then (call $double_table)))
  (global.set $entries (i32.add (global.get $entries) (i32.const 1)))
  (call $link (struct.new $entry (local.get $hash) (local.get $string) (ref.null $entry)))
  (local.get $string))
