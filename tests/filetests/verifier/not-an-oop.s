; An integer parameter.
method c2 (J)J
    mov rbp, rsi
    call ()V {}
    mov rax, rbp
    return

method c2 (J)J
    mov rbp, rsi
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    mov rax, rbp
    return

; A slot that one path leaves unwritten.
method c2 (Ljava/lang/Object;I)V
    mov qword ptr [rsp], 0
    test edx, edx
    je join
    mov [rsp], rsi
join:
    call ()V {[0]=Oop}
    return

method c2 (Ljava/lang/Object;I)V
    nop
    test edx, edx
    je join
    mov [rsp], rsi
join:
    call ()V {[0]=Oop}  ; error: not-an-oop [0]
    return

; An interior pointer is not a reference.
method c2 ([I)V
    mov rbp, rsi
    call ()V {rbp=Oop}
    return

method c2 ([I)V
    lea rbp, [rsi+0x10]
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    return

; An element is loaded after its range check.
method c2 ([Ljava/lang/Object;I)Ljava/lang/Object;
    mov r8d, [rsi+0xc]
    cmp edx, r8d
    jae exit
    mov ebp, [rsi+rdx*4+0x10]
    poll {rbp=NarrowOop}
    lea rax, [r12+rbp*8]
    return
exit:
    xor eax, eax
    return

; It is loaded before the check, and may be read out of bounds.
method c2 ([Ljava/lang/Object;I)Ljava/lang/Object;
    mov ebp, [rsi+rdx*4+0x10]
    poll {rsi=Oop rbp=NarrowOop}  ; error: not-an-oop rbp
    mov r8d, [rsi+0xc]
    cmp edx, r8d
    jae exit
    lea rax, [r12+rbp*8]
    return
exit:
    xor eax, eax
    return

; Where references are wide, four bytes of an unknown header may be a klass, which leads to its mirror.
method c2 (Ljava/lang/Object;)Ljava/lang/Object; text wide-oops
    mov r10d, [rsi+4]
    shr r10d, 10
    shl r10, 10
    mov r10, [r10+0x70]
    mov rbp, [r10]
    poll {rbp=Oop}  ; unproved: vm-structure
    mov rax, rbp
    return

; The same where the object is only assumed to be one.
method c2 (Ljava/lang/Object;)Ljava/lang/Object; text wide-oops
    mov rsi, [rsi+24]
    mov r10d, [rsi+4]
    shr r10d, 10
    shl r10, 10
    mov r10, [r10+0x70]
    mov rbp, [r10]
    poll {rbp=Oop}  ; unproved: vm-structure
    mov rax, rbp
    return
