(define (newline) (display "\n"))
(define (print value) (display value) (newline))

(define (modulo n divisor) (- n (* divisor (floor (/ n divisor)))))

(define (fold combine result items)
  (if (null? items) result (fold combine (combine (car items) result) (cdr items))))

(define (length items) (fold (lambda (item count) (+ count 1)) 0 items))
(define (reverse items) (fold cons '() items))
(define (append front back) (fold cons back (reverse front)))
(define (map change items) (reverse (fold (lambda (item rest) (cons (change item) rest)) '() items)))
(define (filter keep? items) (reverse (fold (lambda (item rest) (if (keep? item) (cons item rest) rest)) '() items)))
(define (for-each visit items) (when (pair? items) (visit (car items)) (for-each visit (cdr items))))

;; The numbers from 0 to count - 1.
(define (iota count)
  (let next ((count count) (rest '()))
    (if (< count 1) rest (next (- count 1) (cons (- count 1) rest)))))

(define (assq key entries)
  (cond ((null? entries) #f)
        ((eq? key (car (car entries))) (car entries))
        (else (assq key (cdr entries)))))
