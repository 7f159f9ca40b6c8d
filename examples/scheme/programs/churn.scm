;; Collections meet everything that can hold a reference: deep stacks, handlers, closures, arguments on the stack, large
;; vectors, and objects that Rust is building.

(define (sum items) (fold + 0 items))
(define (times count action) (sum (map action (iota count))))

(define (count-down n) (if (= n 0) '() (let ((box (list n))) (cons (car box) (cons box (count-down (- n 1)))))))
(print (times 20 (lambda (turn) (sum (filter number? (count-down 20000))))))

(define (fail-below n) (if (= n 0) (raise (iota 10)) (cons n (fail-below (- n 1)))))
(print (times 50000 (lambda (turn)
                      (let ((kept (list turn)))
                        (guard (caught ((pair? caught) (+ (car kept) (sum caught))))
                          (iota 20)
                          (fail-below 5))))))

(print (times 100000 (lambda (turn)
                       (guard (caught (else (vector-ref (car (error-object-irritants caught)) 0)))
                         (car (make-vector 3 turn))))))

(define (collector) (let ((items '())) (lambda (item) (set! items (cons item (list (length items)))) items)))
(define collectors (map (lambda (n) (collector)) (iota 100)))
(print (times 5000 (lambda (turn) (sum (map (lambda (collect) (car (car (collect (list turn))))) collectors)))))

(define (rotate n a b c d e f g h i j)
  (if (= n 0) (sum (map car (list a b c d e f g h i j))) (shrink n (list (+ (car a) 1)) (list b c d e f g h i j))))
(define (shrink n new old)
  (define (next) (let ((item (car old))) (set! old (cdr old)) item))
  (rotate (- n 1) (next) (next) (next) (next) (next) (next) (next) (next) (next) new))
(print (let ((zero '(0))) (rotate 100000 zero zero zero zero zero zero zero zero zero zero)))

(define table (make-vector 5000 '(0)))
(print (times 300 (lambda (turn)
                    (let ((copy (make-vector 5000 (list turn))))
                      (times 5000 (lambda (at)
                                    (let ((old (vector-ref table at)))
                                      (vector-set! table at (list (car (vector-ref copy at))))
                                      (car old))))))))

(define (name n) (string->symbol (string-append "name-" (number->string (modulo n 100)))))
(print (times 100000 (lambda (turn) (if (eq? (name turn) 'name-7) 1 0))))
