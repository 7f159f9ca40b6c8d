;; Each form defines one variable, whose value has no procedure in it. An archive can take this file's place.

;; The primes below 10,000, as a list.
(define primes
  (let ((prime? (make-vector 10000 #t)))
    (define (strike multiple step)
      (when (< multiple (vector-length prime?))
        (vector-set! prime? multiple #f)
        (strike (+ multiple step) step)))
    (filter (lambda (n) (and (> n 1) (vector-ref prime? n) (begin (strike (* n n) n) #t)))
            (iota (vector-length prime?)))))

(define constants '((pi . 3.141592653589793) (e . 2.718281828459045)))

(define weekdays #("Monday" "Tuesday" "Wednesday" "Thursday" "Friday" "Saturday" "Sunday"))
