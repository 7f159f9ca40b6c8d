;; Builds and drops binary trees beside one that lasts.

(define (tree depth)
  (if (= depth 0) '() (cons (tree (- depth 1)) (tree (- depth 1)))))

(define (nodes tree)
  (if (null? tree) 0 (+ 1 (nodes (car tree)) (nodes (cdr tree)))))

(define lasting (tree 16))

(for-each (lambda (depth)
            (print (fold (lambda (turn total) (+ total (nodes (tree depth)))) 0 (iota 100))))
          '(8 12 16))
(print (nodes lasting))
