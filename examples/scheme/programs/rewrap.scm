;; Keeps moving each of many old items into a new wrapper, which it stores over the old one.
;;
;; Without the object barrier, a young collection misses the wrapper. Without the SATB barrier, the marker misses the
;; item: it never scans a new object, and the old wrapper is gone before it gets there.

(define (wrap item) (list item))
(define cells (map wrap (map (lambda (n) (cons n n)) (iota 100000))))
(print "built")

(define (rewrap cells n)
  (when (pair? cells)
    (let ((item (car (car cells))))
      (when (not (eq? (cdr item) n)) (error "lost item" n))
      (set-car! cells (wrap item))
      ;; Garbage, so that memory that was wrongly freed is used again before the next round.
      (iota 2)
      (rewrap (cdr cells) (+ n 1)))))

(define last-pause (+ (gc-pauses) 30))
(let again ()
  (rewrap cells 0)
  (when (< (gc-pauses) last-pause) (again)))
(print "every item survived")
