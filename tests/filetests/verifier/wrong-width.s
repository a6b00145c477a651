; An uncompressed reference.
method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {rbp=Oop}
    mov rax, rbp
    return

method c2 (Ljava/lang/Object;)Ljava/lang/Object;
    mov rbp, rsi
    call ()V {rbp=NarrowOop}  ; error: wrong-width rbp
    mov rax, rbp
    return

; A narrow reference.
method c2 (Ljava/lang/Object;)I
    mov ebp, [rsi+0xc]
    call ()V {rbp=NarrowOop}  ; unproved: field-layout
    mov eax, [r12+rbp*8+0xc]
    return

method c2 (Ljava/lang/Object;)I
    mov ebp, [rsi+0xc]
    call ()V {rbp=Oop}  ; error: wrong-width rbp
    mov eax, [r12+rbp*8+0xc]
    return

; A location is listed with both widths.
method c2 (Ljava/lang/Object;)V
    mov rbp, rsi
    call ()V {rbp=Oop rbp=NarrowOop}  ; error: wrong-width rbp
    return
