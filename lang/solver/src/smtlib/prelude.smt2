; A list or an object is a reference to its content. An event is its number in the session.
(declare-datatypes ((Value 0)) (((Null) (False) (True) (Number (number Real)) (Text (text String)) (List (list Int))
  (Object (object Int)) (Time (time Real)) (Duration (duration Real)) (Event (event Int)))))
(define-fun kind ((v Value)) Int
  (ite ((_ is Text) v) 0 (ite ((_ is Number) v) 1 (ite ((_ is Object) v) 2 (ite ((_ is List) v) 3 (ite ((_ is Null) v) 4
  (ite ((_ is Time) v) 5 (ite ((_ is Duration) v) 6 (ite ((_ is Event) v) 7 8)))))))))
(define-fun json ((v Value)) Value (ite (or ((_ is Time) v) ((_ is Duration) v) ((_ is Event) v)) Null v))
(define-fun magnitude ((v Value)) Real (ite ((_ is Time) v) (time v) (ite ((_ is Duration) v) (duration v) (number v))))
(declare-fun signed-size (Value) Int)
(define-fun size ((v Value)) Int (abs (signed-size v)))
(declare-fun item (Value Int) Value)
(declare-fun field (Value String) Value)
; The event that is being decided, and the session's task.
(declare-fun this () Int)
(assert (<= 0 this))
(declare-fun task () String)
; A result comes after its call, has its tool and its arguments, and is its only result.
(declare-fun event.type (Int) String)
(declare-fun event.name (Int) String)
(declare-fun event.arguments (Int) Int)
(declare-fun event.call (Int) Int)
(declare-fun event.answer (Int) Int)
(define-fun answers-a-call ((e Int)) Bool
  (let ((c (event.call e))) (and (<= 0 c) (< c e) (= (event.type c) "call") (= (event.answer c) e)
    (= (event.name c) (event.name e)) (= (event.arguments c) (event.arguments e)))))
